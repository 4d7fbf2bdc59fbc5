format: jb-book
root: book/intro
parts:
  - caption: Start here
    chapters:
      - file: chapters/one_page
  - caption: Learn the method (3 hours)
    numbered: 1
    chapters:
      - file: chapters/01_why_explain
      - file: chapters/02_shapley_value
      - file: chapters/03_approximating
      - file: chapters/04_how_wrong
      - file: chapters/05_predicting_error
      - file: chapters/06_conformal
      - file: chapters/07_difficulty
  - caption: Check the reproduction (2 hours)
    numbered: 1
    chapters:
      - file: chapters/08_results
      - file: chapters/09_verdicts
      - file: chapters/10_open_choices
      - file: chapters/11_what_the_table_hides
  - caption: Use it on your model (4 hours)
    numbered: 1
    chapters:
      - file: chapters/12_own_model
      - file: chapters/13_tighter
      - file: chapters/14_when_to_stop
      - file: chapters/15_one_call
      - file: chapters/16_error_bars
      - file: chapters/17_images_and_text
      - file: chapters/18_open_parts
      - file: chapters/19_cost
      - file: chapters/20_when_it_fails
  - caption: For a class
    chapters:
      - file: chapters/lab
      - file: book/instructors
  - caption: Reference
    chapters:
      - file: chapters/datasets
      - file: book/paper
      - file: book/notation
      - file: book/glossary
      - file: book/api
      - file: book/parts
      - file: chapters/build_info
      - file: book/contributing
      - file: book/bibliography
