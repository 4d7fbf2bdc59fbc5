# Needs one setting in the repository: Settings > Pages > Source > GitHub Actions.
name: Book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: book-${{ github.ref }}

env:
  # PyTorch's small build, without CUDA.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  test:
    name: make ${{ matrix.targets }}
    strategy:
      fail-fast: false
      matrix:
        targets: [lint test, test-wheel test-listings]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make ${{ matrix.targets }}

  # The commands that CONTRIBUTING.md gives to people without make.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, python: "3.13" }
          - { os: windows-latest, python: "3.12" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install the OpenMP library that XGBoost needs
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install --requirement requirements.txt --constraint constraints.txt
      - run: python -m pytest tests/test_readme.py tests/test_game.py tests/test_publishing_notebooks.py
      - run: python -m publishing.notebooks handouts --without-solutions
      - run: python -m publishing.preview 06_conformal

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make install
      - name: Keep the datasets between runs
        uses: actions/cache@v5
        with:
          path: data
          key: data-${{ hashFiles('cpshap/datasets/catalogue.csv') }}-${{ github.run_id }}
          restore-keys: data-${{ hashFiles('cpshap/datasets/catalogue.csv') }}-
      - name: Download the datasets
        if: github.event_name != 'pull_request'
        run: >-
          .venv/bin/python -m cpshap download ||
          echo "::warning::Some downloads failed. The book shows their recorded rows, labelled."
      - run: make book
      - run: make runtime pdf test-site notebooks handouts
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - uses: actions/upload-artifact@v7
        with:
          name: notebooks
          path: |
            notebooks
            handouts

  # The site's Colab and Binder buttons open this branch, so it is pushed first.
  notebooks:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: notebooks
      - name: Push the source and its notebooks to the notebooks branch
        run: |
          git checkout --orphan notebooks
          # The workflow's token may not push workflow files.
          git rm -r --force --quiet .github
          git add --force notebooks handouts
          git -c user.name="github-actions[bot]" \
            -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit --message "Generate the notebooks of $GITHUB_SHA"
          git push --force origin HEAD:refs/heads/notebooks

  deploy:
    needs: notebooks
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
