"""Settings of training and scoring."""

from typing import Literal, Self

from genre_engine.spec.augments import AugmentSpec
from genre_engine.spec.base import Spec, Table, setting


class Train(Spec):
    """How a head is trained. The defaults follow CLMR's probe."""

    crops: Literal["random", "segments"] = setting(
        "random", "Train on random crops, or on each track's consecutive segments."
    )
    views: int = setting(
        8, "Random crops of each training track that a frozen encoder sees, or a training one in each epoch.", 1, 1000
    )
    epochs: int = setting(100, "Most passes over the training clips.", 1, 1_000_000)
    batch_size: int = setting(48, "Clips in each step; in pre-training, tracks.", 2, 65_536)
    optimizer: Literal["adam", "adamw", "rmsprop", "adadelta"] = setting(
        "adam", "RMSprop and Adadelta have Keras's constants."
    )
    lr: float = setting(1e-3, "The learning rate.", 1e-9, 1e30)
    weight_decay: float = setting(1e-6, "The L2 penalty; for AdamW, the decoupled decay.", 0, 10)
    early_stopping: bool = setting(True, "Stop on a stalled validation loss, and keep the best epoch.")
    patience: int = setting(10, "Epochs without a better validation loss before the stop.", 1, 10_000)
    lr_patience: int = setting(5, "Such epochs before the rate drops to a tenth; 0 keeps it.", 0, 10_000)
    select_by: Literal["auto", "accuracy", "balanced_accuracy", "macro_f1"] = setting(
        "auto",
        'The validation score that picks the best epoch and the best cell; "auto" is balanced accuracy where the '
        "genres are of unequal size, and otherwise accuracy.",
    )
    class_weight: Literal["auto", "none", "balanced"] = setting(
        "auto",
        'With "balanced", every genre weighs the same in the loss; "auto" is that where they are of unequal size.',
    )
    standardize: bool = setting(True, "Scale a frozen encoder's features by the training clips' mean and deviation.")
    device: Literal["auto", "cpu", "cuda"] = setting("auto", '"auto" takes a CUDA card when there is one.')
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting(
        "auto", 'Of the encoder; "auto" is bf16 where the hardware has it, or fp16 on an older card. Heads are fp32.'
    )

    def for_classes(self, *, are_unequal: bool) -> Self:
        """With the settings resolved whose "auto" depends on the sizes of the classes."""
        resolved = {
            "select_by": "balanced_accuracy" if are_unequal else "accuracy",
            "class_weight": "balanced" if are_unequal else "none",
        }
        return self.model_copy(update={key: value for key, value in resolved.items() if getattr(self, key) == "auto"})


class Score(Spec):
    """How validation and test tracks are scored."""

    chunks: Literal["all", "first"] = setting(
        "all", "Average the probabilities of all of a track's consecutive chunks, or take the first."
    )
    degrade: tuple[AugmentSpec, ...] = setting(
        (), 'Also score the test tracks under each of these, such as [{ kind = "radio" }].', 0, 64, of="augment"
    )

    def table(self) -> Table:
        return {"chunks": self.chunks} | ({"degrade": [one.table() for one in self.degrade]} if self.degrade else {})
