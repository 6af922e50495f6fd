"""The file of `latentia report --names`."""

import csv
import io
import re

from latentia.core.messages import InputError
from latentia.data.readers.sources import read_text, source_name


def read_names(file: str) -> dict[int, str]:
    """From lines of a number and a name, or from a table of parts with a column "name"."""
    text = read_text(file)
    separator = re.search("[,;\t]", text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator[0] if separator else ",")

    def refusal(cause: str) -> InputError:
        place = f"{source_name(file)}, line {reader.line_num}: "
        return InputError(place, cause, code="bad_names", file=file, line=reader.line_num)

    names: dict[int, str] = {}
    place_of_name: int | None = None  # without a heading "name", it is the rest of the line
    try:
        for i, cells in enumerate(cells for cells in reader if "".join(cells).strip()):
            is_numbered = re.fullmatch("[0-9]{1,18}", cells[0].strip())
            if i == 0 and len(cells) > 1 and not is_numbered:
                headings = [cell.strip().lower() for cell in cells]
                place_of_name = headings.index("name", 1) if "name" in headings[1:] else None
                if place_of_name is None and len(cells) > 2:
                    raise refusal('no column is called "name".')
            elif not is_numbered or len(cells) < 2:
                raise refusal("a line needs a number and a name, as in 0,night owls.")
            elif (number := int(cells[0])) in names:
                raise refusal(f"{number} is named twice.")
            elif place_of_name is None:
                names[number] = reader.dialect.delimiter.join(cells[1:])
            else:
                names[number] = "".join(cells[place_of_name : place_of_name + 1])
    except csv.Error as error:
        raise refusal(f"{error}.") from None
    return {number: name for number, name in names.items() if name.strip()}
