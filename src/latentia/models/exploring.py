"""The explorer, for the models that have one."""

from typing import TYPE_CHECKING

from latentia.models.base import Model

if TYPE_CHECKING:
    from latentia.report.page import NotebookExplorer


class Explorable(Model):
    def explore(self) -> "NotebookExplorer":
        """Show the report's explorer in a notebook, when this call ends a cell.

        Returns
        -------
        object
            An object that a notebook displays. It holds up to 4,000 of the fitted rows, and so does
            the notebook when it is saved.
        """
        from latentia.report.page import notebook_explorer

        return notebook_explorer(self.result())
