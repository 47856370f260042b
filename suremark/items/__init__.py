"""An item is one assessment question: its rubric, the recipe for its model, and the policy for using that model."""

from suremark.items.file import load_item, revised_policy
from suremark.items.item import Item
from suremark.items.policy import Deferral, Gates, Policy
from suremark.items.recipe import Llm, Recipe, Table, Training
from suremark.items.rubric import Rubric, Trait

__all__ = [
    "Deferral",
    "Gates",
    "Item",
    "Llm",
    "Policy",
    "Recipe",
    "Rubric",
    "Table",
    "Training",
    "Trait",
    "load_item",
    "revised_policy",
]
