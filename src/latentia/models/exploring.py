"""The explorer, for the models that have one."""

from typing import TYPE_CHECKING

from latentia.models.base import Model

if TYPE_CHECKING:
    from latentia.report.page import NotebookExplorer


class Explorable(Model):
    def explore(self) -> "NotebookExplorer":
        """The report's explorer, for a notebook: end a cell with this call.

        Returns
        -------
        An object that a notebook shows. It holds up to 4,000 of the fitted rows, and so does the
        notebook when it is saved.
        """
        from latentia.report.page import notebook_explorer

        return notebook_explorer(self.result())
