"""Trying a module on a few real rows, to find the form in which it takes them."""

import copy
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from airloom_core.errors import BadInput
from airloom_core.learning.pytorch.inputs import Form, OneTensor, run
from airloom_core.learning.pytorch.outputs import Outputs
from airloom_core.plugins import users_traceback
from airloom_core.user_calls import seeded


def choose_form(
    module: nn.Module, outputs: Outputs, forms: Sequence[Form], rows: Tensor, *, may_mix: bool
) -> Form:
    """The first form that the module takes, and in which the rows of a batch do not affect each other."""
    name = type(module).__name__
    failures = []
    mixing = []
    is_lazy = any(map(nn.parameter.is_lazy, itertools.chain(module.parameters(), module.buffers())))
    for form in forms:
        try:
            # A lazy layer keeps the sizes of its first input, even if a later layer refuses that.
            tried = _copy_of_lazy(module) if is_lazy else module
            if _mixes(tried, outputs, form, rows):
                mixing.append(form)
            elif not _scrambles(tried, form, forms, rows):
                return form
        except Exception as error:
            cause = str(error) if isinstance(error, BadInput) else users_traceback(error, *torch.__path__)
            failures.append(f"{form}: {cause}")
    if mixing and may_mix:
        return mixing[0]
    if mixing:
        raise BadInput(
            f"model.kind: {name} mixes the rows of a batch. {mixing[0]}, a row's scores depend on the other "
            "rows. Set model.input_shape to the shape of one row, such as [steps, features], and give "
            "recurrent and attention layers batch_first=True. If the module is meant to mix rows, set "
            "model.evaluation_batch to the number of rows that it is evaluated on at a time"
        )
    heading = f"model.kind: {name} takes the data in none of these forms; model.input_shape states another."
    raise BadInput("\n\n".join([heading, *failures]))


def looks_up_ids(module: nn.Module, form: Form, rows: Tensor) -> bool:
    """Whether values of the rows reach an embedding layer as they are. Embeddings of positions do not count."""
    tables = nn.Embedding, nn.EmbeddingBag
    passes = zip(*(_inputs_of(module, tables, form(rows.roll(by, 0))) for by in (0, 1)), strict=False)
    return any(not torch.equal(ids, others) and bool(torch.isin(ids, rows).all()) for ids, others in passes)


def agree(first: Tensor, second: Tensor) -> bool:
    """Whether two sets of scores are the same but for rounding."""
    size = float(first.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(first, second, rtol=0, atol=1e-4 * size + 1e-7, equal_nan=True)


def _copy_of_lazy(module: nn.Module) -> nn.Module:
    unmade = {id(buffer): type(buffer)() for buffer in module.buffers() if nn.parameter.is_lazy(buffer)}
    return copy.deepcopy(module, unmade)


def _scrambles(module: nn.Module, form: Form, forms: Sequence[Form], rows: Tensor) -> bool:
    """Whether the module views flat rows of (height, width, channels) as if their channels came first."""
    moved = next((one for one in forms if isinstance(one, OneTensor) and one.moves_channels), None)
    if moved is None or form is not forms[0]:
        return False
    viewed = rows.view(-1, *moved.shape)
    seen = _inputs_of(module, (nn.Conv2d,), form(rows.clone()))
    return not torch.equal(viewed, moved(rows)) and any(torch.equal(images, viewed) for images in seen)


def _inputs_of(module: nn.Module, kinds: tuple[type[nn.Module], ...], batch: object) -> list[Tensor]:
    """What the module's layers of these kinds get in one pass."""
    seen: list[Tensor] = []
    layers = [layer for layer in module.modules() if isinstance(layer, kinds)]
    hooks = [layer.register_forward_pre_hook(lambda _, given: seen.extend(given[:1])) for layer in layers]
    with seeded(0), torch.no_grad():
        run(module.eval(), batch)
    for hook in hooks:
        hook.remove()
    return seen


def _mixes(module: nn.Module, outputs: Outputs, form: Form, rows: Tensor) -> bool:
    """Whether the middle row's scores depend on its neighbours."""

    def middle(batch: Tensor) -> Tensor:
        with seeded(0), torch.no_grad():
            return outputs.scores(run(module.eval(), form(batch)), len(batch))[1]

    middle(rows.clone())  # which makes the weights of lazy layers, so that both passes below draw alike
    return not agree(middle(rows.clone()), middle(rows[[1] * len(rows)]))
