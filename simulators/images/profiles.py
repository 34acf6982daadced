"""Which parameters each mass and light profile takes."""

import inspect
from functools import cache
from typing import Any

from .fields import Block, suggestion
from .scene import BATCHED_LIGHTS, BATCHED_MASSES

OPTIONAL: Any = object()  # left to lenstronomy's default


def profile_parameters(block: Block, *, is_light: bool) -> dict[str, Any]:
    """Each parameter of the block's profile, with its default, None if required, or OPTIONAL."""
    name = block.text("NAME")
    batched = BATCHED_LIGHTS if is_light else BATCHED_MASSES
    if name in batched:
        return dict(batched[name])
    try:
        return dict(_lenstronomy_parameters(name, is_light))
    except ValueError as error:
        raise block.error("NAME", str(error)) from None


@cache
def _lenstronomy_parameters(name: str, is_light: bool) -> dict[str, Any]:
    from lenstronomy.LensModel.profile_list_base import ProfileListBase
    from lenstronomy.LightModel.light_model import LightModel

    try:
        if is_light:
            function = LightModel([name]).func_list[0].function
        else:
            model = ProfileListBase([name], lens_redshift_list=[1], z_source_convention=2)
            function = model.func_list[0].derivatives
    except Exception:  # each profile fails in its own way when it lacks something
        kind, batched = ("light", BATCHED_LIGHTS) if is_light else ("mass", BATCHED_MASSES)
        raise ValueError(
            f"{name} is not one of the {kind} profiles that lenstronomy can set up from a name "
            f"alone; {suggestion(name, batched)}"
        ) from None
    parameters: dict[str, Any] = {}
    for key, parameter in list(inspect.signature(function).parameters.items())[2:]:  # after x, y
        if is_light and key == "amp":
            parameters["magnitude"] = None
        elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            optional = 0.0 if key in ("center_x", "center_y") else OPTIONAL
            parameters[key] = None if parameter.default is parameter.empty else optional
    return parameters
