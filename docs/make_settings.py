"""Write the table at the end of experiment.md from the schema: `python docs/make_settings.py`."""

import json
from functools import reduce
from pathlib import Path

from foamrl import load_experiment
from foamrl.config.learning import Training
from foamrl.config.loading import settings

PAGE = Path(__file__).with_name("experiment.md")
HEADER = "| Key | In `cylinder` | Meaning |\n|---|---|---|\n"


def page():
    values, rows = load_experiment("cylinder").model_dump(mode="json"), []
    for key, field in settings():
        if hasattr(field.annotation, "model_fields") and not field.description:
            continue
        value = reduce(dict.__getitem__, key.split("."), values)
        text = json.dumps(value).replace('":', '" =')
        meaning = field.description or Training.model_fields[key.rpartition(".")[2]].description
        rows.append(f"| `{key}` | {f'`{text}`' if len(text) < 40 else ''} | {meaning} |\n")
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
