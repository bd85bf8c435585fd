"""Turns a class of settings into a command, whose --help has a group of flags for each class that it is made of."""

import inspect
from dataclasses import fields, make_dataclass
from typing import Annotated, Any

import tyro


def grouped_command(run: Any, titles: dict[type, str], **replaced: tuple[Any, Any]) -> Any:
    """A tyro command whose `run()` passes each flag's value to `run`, as a keyword. `run` has its description.

    `titles` names the group of each class that declares settings; one that several declare goes with the first.
    `replaced` has the type and field of a setting that is typed otherwise on the command line.
    """
    groups, hidden = {}, Annotated[Any, tyro.conf.Suppress]
    homes = {
        setting.name: title
        for kind, title in reversed(titles.items())
        for setting in fields(kind)
        if setting.name in inspect.get_annotations(kind)
    }
    for kind, title in titles.items():
        declared = {name for name in homes if homes[name] == title}
        inherited = [(old.name, hidden, None) for old in fields(kind) if old.name not in declared]
        changed = [(name, *replaced[name]) for name in replaced.keys() & declared]
        unchecked = {"__post_init__": lambda self: None, "__doc__": kind.__doc__}  # `run` checks them all together.
        groups[title] = make_dataclass(
            title, inherited + changed, bases=(kind,), namespace=unchecked, frozen=True, kw_only=True
        )

    def call(command: Any) -> Any:
        return run(**{name: getattr(getattr(command, title), name) for name, title in homes.items()})

    parts = [(title, Annotated[group, tyro.conf.OmitArgPrefixes]) for title, group in groups.items()]
    return make_dataclass("Command", parts, namespace={"run": call, "__doc__": run.__doc__})
