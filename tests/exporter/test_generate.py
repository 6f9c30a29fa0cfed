import numpy as np

from app.data.synthetic import SIZES, PlatformSize, generate_platform
from app.exporter.generate import generate, sized
from app.settings import Settings
from app.store.sql.extract import read_extract
from tests.harness import START
from tests.importing import opened

SIZE = PlatformSize(300, 40, 10, 900, 8)


def test_a_seed_gives_the_same_files(tmp_path):
    first, again, other = (
        [path.read_bytes() for path in generate(tmp_path / name, SIZE, seed, START)]
        for name, seed in (("first", 1), ("again", 1), ("other", 2))
    )
    assert first == again != other


def test_the_files_import_as_the_platform_that_was_generated(tmp_path):
    generate(tmp_path / "files", SIZE, 0, START, "parquet")
    with opened(Settings(data_dir=tmp_path / "data"), tmp_path) as importer:
        summary = importer.run(tmp_path / "files")
        with importer.database.reading() as connection:
            extract = read_extract(connection)
    assert not (summary.rejected or summary.notes or any(file.ignored for file in summary.files))
    made, read = generate_platform(SIZE, 0, START), extract.dataset
    assert ((extract.projects.closes > 0).sum(), read.backer_count, len(read.members)) == (10, 300, 8)
    rows = np.array([extract.names.projects.row(f"p{number + 1}") for number in range(SIZE.projects)])
    assert np.array_equal(read.projects.goal[rows], made.projects.goal)
    for weights in ("amount", "time"):
        ours, theirs = (
            np.bincount(d.pledges.project_row, getattr(d.pledges, weights), 40) for d in (read, made)
        )
        assert np.array_equal(ours[rows], theirs)
    assert (read.backer_creator >= 0).sum() == (made.backer_creator >= 0).sum() > 0


def test_counts_left_out_keep_their_proportions():
    assert sized("paper", {}) == SIZES["paper"]
    assert sized("demo", {"pledges": 2_400, "projects": 60, "groups": 0}) == PlatformSize(
        800, 60, 15, 2_400, 0
    )
