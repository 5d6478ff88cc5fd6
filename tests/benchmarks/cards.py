"""The figures in the shipped models' cards, as one page: python -m tests.benchmarks.cards > docs/figures/models.md"""

from nidscli.scoring.model import load_model

_ALL_BUT_SOURCES, _SUMMARY = slice(-1), slice(1)
TABLES = {"default": _ALL_BUT_SOURCES, "sage-transformer": _SUMMARY, "ccnn-bilstm": _SUMMARY}


def main():
    print("# The models' figures\n")
    print("Written by `python -m tests.benchmarks.cards` from the models' cards. [The method](../models.md).")
    for name, chosen in TABLES.items():
        for table in load_model(name).description.card.tables[chosen]:
            print(f"\n## `{name}`: {table.title[0].lower()}{table.title[1:]}\n")
            for row in (table.columns, ["---"] * len(table.columns), *table.rows):
                print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
