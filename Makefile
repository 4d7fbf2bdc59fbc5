PYTHON ?= python3

# Threads that spin while they wait make a chapter several times slower on a busy machine.
export OMP_WAIT_POLICY ?= PASSIVE

# Paths stay relative, so that the checkout's own path may hold spaces.
PY := .venv/bin/python
INSTALLED := .venv/.installed
BENCHMARK_PY := .venv-benchmark/bin/python
SITE := _build/html
BUILT := _build/.built
SOURCES := _config.yml _toc.yml CONTRIBUTING.md $(wildcard chapters/*.py) $(shell \
	find book cpshap publishing -type f ! -path '*/__pycache__/*' ! -name '.*' ! -name '* *' \
	! -name '*.png' ! -name '*.ipynb' ! -name slides.md 2>/dev/null)
need_python = import sys; sys.exit(sys.version_info < (3, $(1)) and \
	"$(2) needs Python 3.$(1) or newer. Name it, as in: make $(MAKECMDGOALS) PYTHON=python3.$(1)")

.PHONY: book install constraints test test-site test-listings test-wheel test-pretrained lint \
	reproduce record benchmark chapter lab edit notebooks handouts slides pdf picture clean \
	runtime serve

book: $(INSTALLED)
	rm -rf $(BUILT) $(SITE) _build/.doctrees _build/jupyter_execute
	.venv/bin/jupyter-book build . --warningiserror --nitpick --keep-going
	touch $(BUILT)

install: $(INSTALLED)

$(INSTALLED): requirements.txt constraints.txt pyproject.toml
	@test -x $(PY) || $(PYTHON) -c '$(call need_python,11,The book)'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(PY) -m pip install --requirement requirements.txt --constraint constraints.txt
	touch $@

# The old versions may be why a new requirement does not install, so this needs only uv.
UPGRADE ?= --upgrade
constraints: $(if $(wildcard .venv/bin/uv),,$(INSTALLED))
	$(PY) -m uv pip compile requirements.txt --output-file constraints.txt $(UPGRADE) --quiet \
		--universal --python-version 3.11 --no-emit-package cpshap --no-annotate \
		--custom-compile-command "make constraints"

# What is made from the built book reuses it, unless a source is newer.
$(BUILT): $(INSTALLED) $(SOURCES)
	$(MAKE) book

test: $(INSTALLED)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(PY) -m pytest --numprocesses=auto --dist=loadfile $(ARGS)

# Python for the lab's page. This needs npm and, the first time, a network.
runtime: $(BUILT)
	$(PY) -m publishing.runtime $(SITE)

PORT ?= 8000
serve: runtime
	$(PY) -m http.server $(PORT) --bind 127.0.0.1 --directory $(SITE)

test-site: runtime
	$(PY) -m pytest tests/site

test-listings: $(INSTALLED)
	$(PY) -m publishing.listings --run $(NAME)

test-wheel: $(INSTALLED)
	$(PY) -m pytest tests/install

# In an environment of its own, since timm brings the torch that its torchvision needs.
test-pretrained:
	test -x .venv-pretrained/bin/pip || $(PYTHON) -m venv .venv-pretrained
	.venv-pretrained/bin/python -m pip install --editable ".[text,images]" pytest
	.venv-pretrained/bin/python -m pytest tests/pretrained

lint: $(INSTALLED)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	.venv/bin/lint-imports

reproduce: $(INSTALLED)
	$(PY) -m cpshap download
	$(MAKE) book

record: $(INSTALLED)
	$(PY) -m cpshap record $(ARGS)

benchmark: .venv-benchmark/.installed
	$(BENCHMARK_PY) -m benchmarks $(ARGS)

.venv-benchmark/.installed: constraints.txt pyproject.toml
	@test -x $(BENCHMARK_PY) || $(PYTHON) -c '$(call need_python,12,The benchmark against shapiq)'
	test -x .venv-benchmark/bin/pip || $(PYTHON) -m venv .venv-benchmark
	$(BENCHMARK_PY) -m pip install --editable ".[benchmark]" --constraint constraints.txt
	touch $@

# Several may run at once, so this installs only when there is no environment at all.
chapter: $(if $(wildcard $(PY)),,$(INSTALLED))
	$(PY) -m publishing.preview $(NAME) $(if $(SHOTS),--screenshots)

lab: $(INSTALLED)
	$(PY) -m publishing.lab $(ARGS)

edit: $(INSTALLED)
	$(PY) -m publishing.lab --edit $(ARGS)

# People work in these two folders, so they are outside _build, which `make clean` deletes.
notebooks: $(INSTALLED)
	$(PY) -m publishing.notebooks notebooks

handouts: $(INSTALLED)
	$(PY) -m publishing.notebooks handouts --without-solutions

slides: $(SITE)/slides.html
	@echo $<

$(SITE)/slides.html: book/slides.md | $(BUILT)
	$(PY) -m publishing.slides $(SITE)

pdf: $(BUILT)
	$(PY) -m publishing.pdf $(SITE)

picture: $(BUILT)
	cp $(SITE)/_figures/fig-problem-and-answer.png book/_static/problem-and-answer.png

clean:
	rm -rf _build
