"""The part of a sheet that is in sight, and the cursor in it."""

from itertools import islice

from sluice.tui.review.sheet import NAME, Place, Sheet


class Window:
    """It starts at the first change."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.height = 1
        self.top = self.cursor = Place()
        self.go_to_file(0)

    def change_sheet(self, sheet: Sheet) -> None:
        """Stay at the same hunk, or if that is gone, at the one that has moved up into its place."""
        old, self.sheet = self.sheet, sheet
        if sheet.files is old.files:
            self.top, self.cursor = sheet.nearest(self.top), sheet.nearest(self.cursor)
            return
        path = old.files[self.cursor.file].path
        file = next((at for at, each in enumerate(sheet.files) if each.path >= path), len(sheet.files) - 1)
        hunk = self.cursor.hunk if sheet.files[file].path == path else 0
        self.top = sheet.nearest(self.top._replace(file=max(self.top.file + file - self.cursor.file, 0)))
        self._show(sheet.nearest(Place(file, hunk)))

    def shown(self, height: int) -> list[Place]:
        """The rows in sight, after as little scrolling as shows the cursor and fills the height."""
        self.height, sheet = max(height, 1), self.sheet
        self.top = min(max(self.top, sheet.moved(self.cursor, 1 - self.height)), self.cursor)
        self.top = sheet.moved(sheet.moved(self.top, self.height - 1), 1 - self.height)
        return list(islice(sheet.walk(self.top, 1), height))

    def move(self, rows: int) -> None:
        self.cursor = self.sheet.moved(self.cursor, rows)

    def scroll(self, rows: int) -> None:
        self.top = self.sheet.moved(self.top, rows)
        self.move(rows)

    def go_to_hunk(self, step: int) -> None:
        """The next (1) or previous (-1). A file without hunks, such as a binary one, counts as one."""
        part = self.sheet.part_beside(self.cursor, step)
        while part and part.hunk == NAME and self.sheet.files[part.file].hunks:
            part = self.sheet.part_beside(part, step)
        if part:
            self._show(part)

    def go_to_file(self, file: int) -> None:
        if 0 <= file < len(self.sheet.files):
            self.top = Place(file)
            self.cursor = self.sheet.first_change(self.sheet.nearest(Place(file, 0)))

    def _show(self, part: Place) -> None:
        """Put the cursor on a hunk, with as much of it in sight as fits."""
        start = Place(part.file) if part.hunk == 0 else part
        self.top = min(start, max(self.top, self.sheet.moved(self.sheet.end_of(part), 1 - self.height)))
        self.cursor = self.sheet.first_change(part)
