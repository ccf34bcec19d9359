"""The tables that gain rows with each frame: `boxes.csv`, `tracks.csv` and `mot.txt`."""

from torchsal.results.record import FrameRecord
from torchsal.results.tables.csv_files import Table, frame_cells, pixel_cells


class BoxTable(Table):
    """Writes one row a frame."""

    header = ("frame", "time", "x1", "y1", "x2", "y2", "confidence")

    def write(self, record: FrameRecord) -> None:
        corners = pixel_cells(record.box) if record.box else [""] * 4
        self.add_row(record.stamp, *frame_cells(record.stamp), *corners, f"{record.confidence:.4f}")


class TrackTable(Table):
    """Writes a row for each object in each frame."""

    header = ("frame", "time", "shot", "id", "x1", "y1", "x2", "y2", "area", "confidence")

    def write(self, record: FrameRecord) -> None:
        frame = frame_cells(record.stamp)
        for detection in record.objects:
            cells = detection.id, *pixel_cells(detection.box), detection.area, f"{detection.confidence:.4f}"
            self.add_row(record.stamp, *frame, record.shot, *cells)


class MotTable(Table):
    """Writes MOTChallenge's rows, whose frames and pixels count from 1. It has no header and no clock."""

    CLASS = VISIBILITY = 1  # CVAT needs a class, and TrackEval scores only this one.

    def write(self, record: FrameRecord) -> None:
        for detection in record.objects:
            x1, y1, x2, y2 = detection.box
            box, confidence = pixel_cells([x1 + 1, y1 + 1, x2 - x1, y2 - y1]), f"{detection.confidence:.4f}"
            self.rows.writerow([record.number + 1, detection.id, *box, confidence, self.CLASS, self.VISIBILITY, -1])
