PYTHON ?= python3

.PHONY: demo test lint vignettes benchmarks

demo: .venv-demo/installed
	.venv-demo/bin/musvmstat demo

# Workers fill the cores, and tests that start a process should not compile the package again.
test: .venv-test/installed
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= .venv-test/bin/python -m pytest -q \
		-n auto --maxprocesses 4 --dist worksteal

lint: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

vignettes: .venv-test/installed
	.venv-test/bin/python -m vignettes.render $(ARGS)

benchmarks: .venv-test/installed
	.venv-test/bin/python -m benchmarks $(ARGS)

.venv-demo/installed: EXTRAS =
.venv-test/installed: EXTRAS = [dev]
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@
