"""The public interface as plain data, and the ways in which a later one can break its callers."""

import importlib
import inspect

MODULES = [
    "gdl_kit",
    "gdl_kit.cli",
    "gdl_kit.compat",
    "gdl_kit.datasets",
    "gdl_kit.device",
    "gdl_kit.gaudi",
    "gdl_kit.gaudi.pitfalls",
    "gdl_kit.nn",
    "gdl_kit.ops",
    "gdl_kit.perf",
    "gdl_kit.perf.gul",
    "gdl_kit.scale",
    "gdl_kit.teach",
    "migrate",
]
# Python calls these itself. A class's signature already covers `__init__`.
HOOKS = {"__init__", "__new__", "__post_init__", "__reduce__", "__getstate__", "__setstate__"}


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith(("gdl_kit", "migrate"))


def public_objects():
    """Each name in an `__all__` and each public member of a class, as "module:name.member"."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing = found[f"{module.__name__}:{name}"] = getattr(module, name)
            if inspect.isclass(thing):
                for member in public_members(thing):
                    found[f"{module.__name__}:{name}.{member}"] = getattr(thing, member, None)
    return found


def public_members(cls):
    names = set()
    for base in filter(is_ours, cls.__mro__):
        names.update(n for n in getattr(base, "__dataclass_fields__", ()) if not n.startswith("_"))
        for name, member in vars(base).items():
            is_operator = name.startswith("__") and inspect.isfunction(member) and is_ours(member)
            if not name.startswith("_") or (is_operator and name not in HOOKS):
                names.add(name)
    return sorted(names)


def parameters(thing):
    """Each parameter as [name, kind] or [name, kind, default]; None if there is no signature."""
    try:
        signature = inspect.signature(thing)
    except (TypeError, ValueError):
        return None
    described = []
    for parameter in signature.parameters.values():
        default = [] if parameter.default is parameter.empty else [repr(parameter.default)]
        described.append([parameter.name, parameter.kind.name, *default])
    return described


def broken_calls(released, today):
    """Why a call that suits the `released` parameters might fail, or differ, with `today`'s."""
    problems = []
    current = {parameter[0]: parameter for parameter in today}
    for position, (name, kind, *default) in enumerate(released):
        if kind.startswith("VAR_"):
            if all(parameter[1] != kind for parameter in today):
                problems.append(f"{name} is gone")
            continue
        if name not in current:
            problems.append(f"{name} is gone")
            continue
        _, new_kind, *new_default = current[name]
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            problems.append(f"{name} is now {new_kind}")
        elif kind != "KEYWORD_ONLY" and today.index(current[name]) != position:
            problems.append(f"{name} has moved")
        if default and new_default != default:
            problems.append(f"{name} no longer defaults to {default[0]}")
    known = {parameter[0] for parameter in released}
    for name, kind, *default in today:
        if name not in known and not default and not kind.startswith("VAR_"):
            problems.append(f"{name} is new and required")
    return problems
