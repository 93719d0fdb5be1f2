"""Reading tables; saving and loading."""

from fastrl.storage.log_table import read_log
from fastrl.storage.model_table import read_mdp
from fastrl.storage.saved import load, save

__all__ = ["load", "read_log", "read_mdp", "save"]
