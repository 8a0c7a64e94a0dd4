"""LoRA adapters on a pretrained sentence model, which learns to sort made-up fault reports into three topics."""

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"

FAULTS = (
    "there is no signal|calls keep dropping|the reception is weak|the network is gone|the connection is lost",
    "the battery drains fast|it will not charge|the power runs out|the charger gets hot|the battery is dead",
    "the bill is too high|I paid twice|the invoice is wrong|a fee was added|the payment was too much",
)
TIMES = ("today", "again", "since Monday", "this month", "as usual", "once more")


def reports():
    """Each topic's last wording is kept for the test."""
    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT)

    def split(wordings):
        rows = [
            {"text": f"{fault} {time}", "label": topic}
            for topic, faults in enumerate(FAULTS)
            for fault in faults.split("|")[wordings]
            for time in TIMES
        ]
        return Dataset.from_list([row | dict(tokenizer(row["text"])) for row in rows])

    return split(slice(-1)), split(slice(-1, None))


def adapted(outputs, rank=4):
    """Only the adapters and the classifier are trained, so only they are sent."""
    model = AutoModelForSequenceClassification.from_pretrained(CHECKPOINT, num_labels=outputs)
    return get_peft_model(model, LoraConfig(task_type="SEQ_CLS", r=rank, target_modules=["query", "value"]))
