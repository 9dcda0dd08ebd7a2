"""A model's chat template, which gives the text around a user's message."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from ringkas.errors import UserError

START_THINKING, END_THINKING = "<think>", "</think>"
_MESSAGE = "\ue000message\ue000"  # No article passes through the template.


@dataclass(frozen=True)
class ChatTemplate:
    source: str  # In Jinja.
    tokens: Mapping[str, str]  # The variables that it may use, such as `bos_token`.
    can_think: bool = False

    @cached_property
    def frame(self) -> tuple[str, str]:
        """The text before the message, and the text from there to where the answer begins."""
        before, *rest = self._render().split(_MESSAGE)
        if len(rest) != 1:
            raise UserError("The model's chat template must show the user's message once.")
        (after,) = rest
        if not self.can_think or END_THINKING in after:
            return before, after
        # A model whose thoughts are already closed goes straight to its answer.
        opened = after if START_THINKING in after else f"{after}{START_THINKING}\n"
        return before, f"{opened}\n{END_THINKING}\n\n"

    def _render(self) -> str:
        from jinja2.sandbox import ImmutableSandboxedEnvironment  # The small install lacks it.

        # The template is a stranger's program. These are the settings that transformers gives it.
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = json.dumps
        try:
            return sandbox.from_string(self.source).render(
                messages=[{"role": "user", "content": _MESSAGE}],
                add_generation_prompt=True,
                enable_thinking=False,
                raise_exception=_raise,
                **self.tokens,
            )
        except Exception as error:  # A template can fail in any way that Python can.
            raise UserError(
                f"The model's chat template failed ({error!r}). Mend or remove it in a copy of the "
                "model's folder."
            ) from error


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
