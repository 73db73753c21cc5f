synonyms: {}
known_as: {}
