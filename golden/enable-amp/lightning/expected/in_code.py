import lightning
import torch

from line import Line


def to_float32(value):
    """Cast the half-precision tensors in a result of autocast to float32."""
    if isinstance(value, torch.Tensor):
        return value.float() if value.dtype in (torch.float16, torch.bfloat16) else value
    if isinstance(value, dict):
        for key in list(value):
            value[key] = to_float32(value[key])
    elif isinstance(value, (list, tuple)):
        return getattr(value, "_make", type(value))(map(to_float32, value))
    elif (
        hasattr(value, "__dataclass_fields__")
        or isinstance(value, torch.distributions.Distribution)
        or type(value).__name__.endswith("Namespace")
    ):
        to_float32(getattr(value, "__dict__", None))
    return value


model = Line()
trainer = lightning.Trainer(max_epochs=1, logger=False, precision="bf16-mixed")
trainer.fit(model)
guesses = torch.cat(to_float32(trainer.predict(model, model.train_dataloader()))).numpy()
