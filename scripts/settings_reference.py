"""Write the manual's reference of settings from their declarations.

python scripts/settings_reference.py > docs/reference.md
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dreamer.cli.help import shown_value
from dreamer.config.groups import GROUPS
from dreamer.config.ranges import ANY
from dreamer.config.schema import Setting

INTRODUCTION = """\
# Reference of settings

`scripts/settings_reference.py` writes this page from the code. Each setting is a flag, and a key in a preset.
[Presets](settings.md) change these defaults, and `dreamer-train --configs PRESETS --help all` shows their values.
A setting with a star may change when a run resumes."""


def row(key: str, field: Setting) -> str:
    name = f"`{key}`" if field.entries is None else f"`{key}.KEY`"
    cells = [
        name + "\\*" * field.operational,
        f"`{shown_value(field.default)}`",
        field.help.replace("*", "\\*"),
        "" if field.allowed is ANY else field.allowed.text,
        field.when[-1].text if field.when else "",
    ]
    return f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"


def page() -> str:
    lines = [INTRODUCTION]
    for name, group in GROUPS.items():
        lines += ["", f"## {(group.__doc__ or name).strip()}", ""]
        lines += ["| Setting | Default | Meaning | Values | Only for |", "|---|---|---|---|---|"]
        lines += [row(key, field) for key, field in group.declared().items() if not field.hidden]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
