# Each target sets itself up; all that it needs is uv.
.PHONY: test lint bench bench-peers figures

# These two variables slow NumPy's baselines where they are set.
BENCH = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE uv run --locked
RACES = pytest bench

test:
	uv run --locked --group test pytest

lint:
	uv run --locked --group lint ruff check .
	uv run --locked --group lint ruff format --check .
	uv run --locked --group lint mypy
	uv run --locked --group lint lint-imports

bench:
	$(BENCH) --group bench $(RACES) $(ARGS)

bench-peers:
	FASTRL_BENCH_PEERS=1 $(BENCH) --group peers $(RACES) --publish

figures:
	cd docs/figures && for example in ../../examples/*.py; do uv run --locked python $$example || exit; done
	uv run --locked fastrl run FrozenLake-v1 --episodes 2e5 --out bench/out
	cp bench/out/regret.png docs/figures/
