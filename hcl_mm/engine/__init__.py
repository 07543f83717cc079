"""Hooks, and setting up a Runner."""

from hcl_mm import compat

if compat.is_installed('mmpretrain'):  # the other projects use only config and runner
    from hcl_mm.engine.binding_hook import BindingHook
    from hcl_mm.engine.curriculum_hook import CurriculumHook
    from hcl_mm.engine.difficulty_hook import DifficultyHook

__all__ = ['BindingHook', 'CurriculumHook', 'DifficultyHook']
