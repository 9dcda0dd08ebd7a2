"""A job reads its corpus as every command does."""

from tests.commands import refusal, train, training
from tests.made import SHORT
from tests.runs import logged_steps


def test_it_trains_from_csv_files_and_notices_other_columns(tmp_path):
    rows = [f"{r['article']};{r['title']}é;{r['summary']};a/b\r\n" for r in SHORT]
    (corpus := tmp_path / "corpus").mkdir()
    for split in ("train", "dev"):
        (corpus / f"{split}.csv").write_bytes(
            "".join(["isi;judul;lead;tags\r\n", *rows]).encode("cp1252")
        )
    job = tmp_path / "run", corpus, "lipkey_title", "--gin.LANGUAGE=id", "--gin.ENCODING=cp1252"
    job += ("--gin.KEYPHRASE_SEPARATOR=/",)
    assert "COLUMNS" in refusal(*training(*job))
    train(*job, "--gin.COLUMNS={'article': 'isi', 'title': 'judul'}")
    assert logged_steps(tmp_path / "run")[-1] == 2
    other = "--gin.COLUMNS={'article': 'isi', 'title': 'lead'}"
    assert "another corpus" in refusal(*training(*job, other))
