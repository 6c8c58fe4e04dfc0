name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      profile:
        description: Budgets. paper is the full protocol, which takes an hour or two.
        type: choice
        options: [quick, paper]

permissions:
  contents: read

env:
  # pip prefers this index's 2.x+cpu to PyPI's 2.x, which brings gigabytes of CUDA.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - run: .ci/run

  build:
    if: github.event_name != 'pull_request'
    needs: test
    runs-on: ubuntu-latest
    env:
      # Set the repository's variable BOOK_PROFILE to paper, and every push publishes that book.
      PROFILE: ${{ inputs.profile || vars.BOOK_PROFILE || 'quick' }}
      INVLAB_REPOSITORY: ${{ github.repository }}@${{ github.sha }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - if: env.PROFILE == 'quick'
        run: make book
      - if: env.PROFILE == 'paper'
        run: |
          make .venv/.dev
          photos=$(.venv/bin/invlab data pets)
          .venv/bin/invlab book --profile paper -p cats-and-dogs.photos "$photos"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - uses: actions/upload-artifact@v7
        with:
          name: notebooks
          path: _build/html/_downloads/chapters/*.ipynb

  publish:
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: notebooks
      - name: Put the notebooks on a branch of their own, since Colab opens only a repository's files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git init --quiet
          git add -- *.ipynb
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --quiet --message "Notebooks of $GITHUB_SHA"
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" HEAD:refs/heads/colab-notebooks
      - id: pages
        uses: actions/deploy-pages@v5
