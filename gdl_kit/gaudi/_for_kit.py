"""What this package offers to the rest of the kit, beside its public names. Loads no torch."""

from gdl_kit.gaudi._audit import add_note as add_audit_note
from gdl_kit.gaudi._doctor.command import run as run_doctor
from gdl_kit.gaudi._dry_run.command import run as run_dry_run
from gdl_kit.gaudi._releases import name_of as release_name

__all__ = ["add_audit_note", "release_name", "run_doctor", "run_dry_run"]
