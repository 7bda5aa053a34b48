"""The keys of the focused transcript. The keymap needs them before there is a transcript."""

from textual.binding import Binding

BINDINGS = [
    Binding("up,k", "step(-1)", "Previous message", id="transcript_previous"),
    Binding("down,j", "step(1)", "Next message", id="transcript_next"),
    Binding("enter", "open", "Expand, fold, or open a sub-agent", id="transcript_open"),
    Binding("space", "fold", "Expand or fold", id="transcript_fold"),
    Binding("a", "toggle_all", "Expand or fold everything", id="transcript_fold_all"),
    Binding("c", "copy", "Copy the message", id="transcript_copy"),
    Binding("b", "copy_code", "Copy a code block; again for the next", id="transcript_copy_code"),
    Binding("e", "edit", "Edit your message in a fork", id="transcript_edit"),
    Binding("slash", "find", "Search", id="transcript_find"),
    Binding("n", "seek(True)", "Earlier match", id="transcript_earlier"),
    Binding("N", "seek(False)", "Later match", id="transcript_later"),
    Binding("shift+up,K", "rows(-1)", "Up a line", id="transcript_line_up"),
    Binding("shift+down,J", "rows(1)", "Down a line", id="transcript_line_down"),
    Binding("pageup", "page(-1)", "Up a page", id="transcript_page_up"),
    Binding("pagedown", "page(1)", "Down a page", id="transcript_page_down"),
    Binding("home,g", "home", "To the start", id="transcript_start"),
    Binding("end,G", "end", "To the end", id="transcript_end"),
    Binding("escape", "leave", "Close the search, or leave", id="transcript_leave"),
]
