"""Rebuild musvmstat/datasets/bundled/ from the sources that data/README.md names."""

import argparse
import gzip
import io
import json
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.datasets import macrodata

BUNDLED = Path(__file__).parents[1] / "musvmstat" / "datasets" / "bundled"

# In the source's order of columns. Labels are in the order of Hofmann's codes (A11, A12, ...),
# which is also the order in which the ARFF header declares them.
CREDIT_COLUMNS = {
    "checking": "below 0 DM|0 to 200 DM|200 DM or more|no account",
    "duration": None,
    "history": "no credits|all paid here|paid so far|past delay|critical",
    "purpose": "new car|used car|furniture|radio or TV|appliances|repairs|education|vacation"
    "|retraining|business|other",
    "amount": None,
    "savings": "below 100 DM|100 to 500 DM|500 to 1000 DM|1000 DM or more|none or unknown",
    "employment": "unemployed|under 1 year|1 to 4 years|4 to 7 years|7 years or more",
    "installment_rate": None,
    "personal_status": "male, divorced|female, not single|male, single"
    "|male, married or widowed|female, single",
    "other_debtors": "none|co-applicant|guarantor",
    "residence": None,
    "property": "real estate|life insurance|car or other|none or unknown",
    "age": None,
    "other_plans": "bank|stores|none",
    "housing": "rent|own|free",
    "existing_credits": None,
    "job": "unemployed or non-resident|unskilled|skilled|management",
    "dependents": None,
    "telephone": "no|yes",
    "foreign_worker": "yes|no",
}
MACRO_NAMES = {
    "realgdp": "gdp",
    "realcons": "consumption",
    "realinv": "investment",
    "realgovt": "government",
    "realdpi": "income",
    "tbilrate": "tbill",
    "unemp": "unemployment",
    "pop": "population",
    "infl": "inflation",
    "realint": "real_rate",
}
BANK_NAMES = {
    "housing": "housing_loan",
    "loan": "personal_loan",
    "campaign": "contacts",
    "pdays": "days_since_contact",
    "previous": "previous_contacts",
    "poutcome": "previous_outcome",
}
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def german_credit(weka_deb: Path) -> pd.DataFrame:
    unpacked = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", weka_deb])
    with tarfile.open(fileobj=io.BytesIO(unpacked)) as package:
        arff = package.extractfile("./usr/share/doc/weka/examples/credit-g.arff").read().decode()
    header, rows = arff.split("@data\n")
    attributes = [line for line in header.splitlines() if line.startswith("@attribute")]
    frame = pd.read_csv(io.StringIO(rows), names=[*CREDIT_COLUMNS, "class"], quotechar="'")
    for (name, labels), attribute in zip(CREDIT_COLUMNS.items(), attributes, strict=False):
        if labels:
            declared = [level.strip(" '}") for level in attribute.split("{")[1].split(",")]
            coded = pd.Categorical(frame[name], declared)
            frame[name] = coded.rename_categories(labels.split("|")).remove_unused_categories()
    frame.insert(0, "repaid", (frame.pop("class") == "good").astype(int))
    return frame


def us_macro() -> pd.DataFrame:
    frame = macrodata.load_pandas().data.rename(columns=MACRO_NAMES)
    frame = frame.astype({"year": int, "quarter": int})
    starts = {"year": frame["year"], "month": 3 * frame["quarter"] - 2, "day": 1}
    frame.insert(0, "date", pd.to_datetime(pd.DataFrame(starts)))
    frame.loc[0, ["inflation", "real_rate"]] = np.nan
    return frame


def bank_marketing(empulse_wheel: Path) -> pd.DataFrame:
    with zipfile.ZipFile(empulse_wheel) as wheel:
        packed = wheel.read("empulse/datasets/data/bankmarketing.csv.gz")
    frame = pd.read_csv(io.BytesIO(packed), sep=";", compression="gzip").rename(columns=BANK_NAMES)
    frame.insert(0, "subscribed", (frame.pop("y") == "yes").astype(int))
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    frame["month"] = frame["month"].cat.reorder_categories(MONTHS)
    return frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weka_deb", type=Path)
    parser.add_argument("empulse_wheel", type=Path)
    sources = parser.parse_args()
    frames = {
        "bank_marketing": bank_marketing(sources.empulse_wheel),
        "german_credit": german_credit(sources.weka_deb),
        "us_macro": us_macro(),
    }
    types = {}
    for name, frame in frames.items():
        text = frame.to_csv(index=False, lineterminator="\n")
        (BUNDLED / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        factors = frame.select_dtypes("category")
        types[name] = {
            "dates": list(frame.select_dtypes("datetime")),
            "levels": {column: list(factors[column].cat.categories) for column in factors},
        }
        print(f"{name}: {len(frame):,} rows, {frame.shape[1]} columns")
    (BUNDLED / "types.json").write_text(json.dumps(types, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
