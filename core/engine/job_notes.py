"""What the main agent is told of background jobs, between its steps."""

from collections.abc import Iterator, Mapping

from sluice.core.entries import Note
from sluice.core.process.jobs import Jobs
from sluice.core.text import brief_command

_RUNNING = "running jobs"
_NONE = "No job is running."


def job_notes(jobs: Jobs, told: Mapping[str, str], window: int) -> Iterator[Note]:
    """Each end, once. And which jobs run, which a summary may have dropped, or a restart made untrue."""
    for job in jobs.take_ended():
        yield Note(f"{job} job(id={job.id}) gets its output.", "ended job")
    running = ", ".join(f"{job.id} ({brief_command(job.command)})" for job in jobs.running)
    if (text := f"Running jobs: {running}." if running else _NONE) != told.get(_RUNNING, _NONE):
        yield Note(text, _RUNNING)
