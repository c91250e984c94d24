"""Settings files."""

from offerkit.files.documents import line_of, read_documents
from offerkit.files.source import FilePath, mistake
from offerkit.files.validation import validate
from offerkit.model.settings import Settings


def read_settings(path: FilePath | None) -> Settings:
    documents = [] if path is None else read_documents(path)
    if path is not None and len(documents) > 1:
        raise mistake(path, line_of(documents[1], []), "a settings file has one document")
    return validate(Settings, documents[0], path) if documents else Settings()
