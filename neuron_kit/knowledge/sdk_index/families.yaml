other: {category: compiler, meaning: It comes from the compiler., cause: See the message., fix: Read the first error in the log.}
