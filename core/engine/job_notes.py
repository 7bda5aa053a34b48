"""What the main agent is told of background jobs, between its steps."""

from collections.abc import Iterator, Mapping

from sluice.core.entries import Compaction, Note
from sluice.core.process.jobs import Jobs
from sluice.core.store.log import Log
from sluice.core.text import brief_command

_RUNNING = "running jobs"
_NONE = "No job is running."


def last_word_on_jobs(log: Log) -> str:
    """What a summary may still say of them, if it has swallowed the note."""
    notes = (item.entry for item in log.backwards(Note)) if log.last(Compaction) else ()
    return next((note.text for note in notes if note.topic == _RUNNING), _NONE)


def job_notes(jobs: Jobs, assumed: str, told: Mapping[str, str], window: int) -> Iterator[Note]:
    """Each end, once. And which jobs run, which a summary may have dropped, or a restart made untrue."""
    for job in jobs.take_ended():
        yield Note(f"{job} job(id={job.id}) gets its output.", "ended job")
    running = ", ".join(f"{job.id} ({brief_command(job.command)})" for job in jobs.running)
    if (text := f"Running jobs: {running}." if running else _NONE) != told.get(_RUNNING, _NONE if running else assumed):
        yield Note(text, _RUNNING)
