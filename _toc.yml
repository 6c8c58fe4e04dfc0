format: jb-book
root: book/index
parts:
  - caption: Start
    chapters:
      - file: book/scorecard
      - file: book/statements
      - file: book/running
      - file: notebooks/spurious-correlations
      - file: book/notation
  - caption: Unit tests for invariance
    chapters:
      - file: notebooks/cows-and-camels
      - file: notebooks/mask-probabilities
      - file: notebooks/sign-consistency
      - file: notebooks/small-margin
      - file: notebooks/cats-and-dogs
  - caption: Inferring environments (ZIN)
    chapters:
      - file: notebooks/impossibility
      - file: notebooks/colored-mnist
      - file: notebooks/identifiability
      - file: notebooks/necessity
      - file: notebooks/time-and-space
      - file: notebooks/choosing-z
      - file: notebooks/house-prices
      - file: notebooks/celeba
  - caption: Beyond the papers
    chapters:
      - file: notebooks/stress-tests
      - file: notebooks/real-tables
      - file: notebooks/your-method
      - file: notebooks/your-data
  - caption: Reference
    chapters:
      - file: book/errata
      - file: book/full-protocol
      - file: book/sweeps
      - file: book/methods
      - file: book/zin-methods
      - file: book/default-zin
      - file: book/own-loop
      - file: book/estimators
      - file: book/tables
      - file: book/cli
      - file: book/parameters
      - file: book/api
      - file: book/performance
      - file: book/data
      - file: book/bibliography
