"""Read an item file, with any overrides from the command line."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from suremark import files
from suremark.errors import SuremarkError
from suremark.items.item import Item
from suremark.items.policy import Policy
from suremark.items.rubric import Rubric
from suremark.items.settings import Settings

S = TypeVar("S", bound=Settings)


def load_item(path: str | Path, overrides: Sequence[str] = (), encoding: str = "utf-8") -> Item:
    """Read an item file, apply `KEY=VALUE` overrides, and resolve its paths against the file's folder."""
    path = str(path)
    fields = _parse(files.read(path), path)
    if not isinstance(fields, dict):
        raise SuremarkError(f"{path} is not an item file. It needs the keys id, kind, data and traits.")
    item = _validated(Item, fields, overrides, path)

    tables = [
        table.model_copy(update={"path": files.beside(path, table.path), "encoding": table.encoding or encoding})
        for table in item.data
    ]
    resolved: dict[str, Any] = {"data": tables}
    resolved |= {key: files.beside(path, name) for key in ("starter", "synthetic") if (name := getattr(item, key))}
    for folder in (Path(path).parent / item.backbone, Path(item.backbone).expanduser()):
        if folder.is_dir():
            resolved.setdefault("backbone", str(folder.resolve()))
    return item.model_copy(update=resolved)


def revised_policy(policy: Policy, rubric: Rubric, overrides: Sequence[str]) -> Policy:
    """The policy with `KEY=VALUE` overrides applied. Any other key of an item file is refused."""
    for override in overrides:
        if (key := re.split("[.=]", override)[0].strip()) in Item.model_fields.keys() - Policy.model_fields.keys():
            raise SuremarkError(
                f"{key} shapes the model, so changing it takes `suremark train`. "
                f"A version can be revised in {', '.join(Policy.model_fields)}."
            )
    revised = _validated(Policy, policy.model_dump(exclude_none=True), overrides, "--set")
    try:
        revised.check_against(rubric)
    except ValueError as error:
        raise SuremarkError(f"--set: {error}") from None
    return revised


def _validated(settings: type[S], fields: dict[str, Any], overrides: Sequence[str], source: str) -> S:
    for override in overrides:
        _override(fields, override)
    try:
        return settings.model_validate(fields)
    except ValidationError as error:
        problems = [_explain(e) for e in error.errors() if e["type"] != "default_factory_not_called"]
        raise SuremarkError("\n".join(f"{source}: {problem}" for problem in problems)) from None


def _parse(source: bytes | str, name: str) -> Any:
    try:  # every scalar stays a string, so that the levels No and 01 are not read as false and 1
        return yaml.load(source, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise SuremarkError(f"{name} is not valid YAML: {error}") from None
    except RecursionError:
        raise SuremarkError(f"{name} is nested too deeply. Check its brackets and indentation.") from None


def _override(fields: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise SuremarkError(f"--set {override} has no value. Write KEY=VALUE, as in deferral.budget=0.2.")
    *parents, last = key.strip().split(".")
    if parents == ["deferral"]:  # the policies exclude each other
        fields["deferral"] = {}
    for parent in parents:
        fields = fields.setdefault(parent, {})
        if not isinstance(fields, dict):
            raise SuremarkError(f"--set {override}: {parent} has no keys under it.")
    fields[last] = _parse(value, f"--set {key}")


def _explain(error: Any) -> str:
    where = ".".join(map(str, error["loc"]))
    message = {
        "missing": "this key is required; add it",
        "extra_forbidden": "there is no such key; check its spelling against docs/items.md",
    }.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{where}: {message}" if where else message
