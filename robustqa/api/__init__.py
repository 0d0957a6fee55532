"""All that a user calls. Nothing here imports torch until the input has been checked, but for the model classes."""

from robustqa.api.loading import apply_recipe, for_model, load_model, load_trained, recipe_of
from robustqa.api.logs import console_log, file_log, job
from robustqa.api.recipes import RECIPE_FILE, resolve
