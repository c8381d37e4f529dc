"""The `[slurm]` section."""

from typing import Annotated

from pydantic import Field

from foamrl.config.section import Positive, Section

# These go into `#SBATCH` lines, where a space or a line break would start another option or a command.
Option = Annotated[str, Field(pattern=r"^[\w.,:@+&|=/*\[\]-]*$", max_length=200)]


class Resources(Section):
    partition: Option = ""
    """Empty means the cluster's default."""
    minutes: int = Field(default=60, ge=1, le=10**6)
    """Time limit."""
    memory_gb: Positive = 2
    """Memory."""
    constraint: Option = ""
    """Features that the node must have."""


class TrainingResources(Resources):
    minutes: int = Field(default=240, ge=1, le=10**6)
    memory_gb: Positive = 8
    cpus: int = Field(default=2, ge=1, le=1024)
    """Cores."""
    gpus: int = Field(default=0, ge=0, le=64)
    """GPUs."""


class Slurm(Section):
    account: Option = ""
    """The account to charge."""
    qos: Option = ""
    """Quality of service."""
    setup: tuple[str, ...] = ()
    """Shell lines that run before each job, such as `module load openfoam`."""
    container: tuple[str, ...] = ()
    """Words before `python` in each job, such as `["apptainer", "exec", "foamrl.sif"]`."""
    concurrent: int = Field(default=100, ge=1)
    """Most episode jobs that run at once."""
    array_size: int = Field(default=1000, ge=1)
    """Most jobs in an array. Where there are more episodes, each job runs several."""
    wait_hours: Positive = 72
    """How long a command waits for an array. The jobs go on, and the command can be run again."""
    episode: Resources = Resources()
    training: TrainingResources = TrainingResources()
