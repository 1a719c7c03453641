"""The models that come with the kit, in the unified language. `copy_models` hands them out."""
