"""Messages name arguments as Python spells them, between backticks. This respells them as the command's options.

| In a message                | On the command line |
|-----------------------------|---------------------|
| `noise_roi`                 | --noise-roi         |
| `estimator="ann"`           | --estimator ann     |
| `repeats=False`             | --no-repeats        |
| `units={"flip": "rad"}`     | --unit flip=rad     |
| `settings={"tsl": VALUES}`  | --set tsl=VALUES    |
| `bounds["T1"]`              | --bounds T1         |
"""

import re

#: The options whose name is not that of their argument.
_OPTIONS = {
    "settings": "--set",
    "units": "--unit",
    "output": "-o",
    "user_model": "--model",
    "schedules": "--schedule",
    "subsets": "--subset",
    "participants": "--participant",
    "suffixes": "--suffix",
    "name": "--map",
}
_ARGUMENT = re.compile(
    r"""`(?P<name>[a-z][a-z0-9_]*)
    (?: \["(?P<item>[^"`]+)"\]
      | =\{"(?P<key>[^"`]+)":\ (?P<entry>[^`]+)\}
      | =(?P<value>[^`]+)
    )?`""",
    re.VERBOSE,
)


def as_options(message: str) -> str:
    """The message for a user of the command. Stored results hold this form too, whoever made them."""
    return _ARGUMENT.sub(_as_option, message)


def _as_option(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    option = _OPTIONS.get(name, "--" + name.replace("_", "-"))
    if match["item"]:
        return f"{option} {match['item']}"
    if match["key"]:
        return f"{option} {match['key']}={_as_typed(match['entry'])}"
    if value == "False":
        return f"--no-{option.removeprefix('--')}"
    if value in (None, "True"):
        return option
    return f"{option} {_as_typed(value)}"


def _as_typed(value: str) -> str:
    """A Python value as it is typed after an option."""
    if pair := re.fullmatch(r"\((\S+), (\S+)\)", value):
        return f"{pair[1]}:{pair[2]}"
    if listed := re.fullmatch(r"\[(.*)\]", value):
        return listed[1].replace(", ", ",").replace('"', "")
    return value if " " in value else value.strip('"')
