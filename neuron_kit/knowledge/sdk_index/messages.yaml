defaults: {}
categories: {}
