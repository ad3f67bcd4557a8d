"""The current model of a data directory: loading it, caching it and refitting it."""

from spamlr.features import tokenizer
from spamlr.model.linear_model import Model
from spamlr.model.starter import load_starter_model
from spamlr.store import model_files
from spamlr.store.data_directory import DataDirectory, ReadOnlyStoreError
lazy from spamlr.service.refit import fit_from_store
lazy from spamlr.service.store_access import open_for_read, open_for_write
lazy from spamlr.store.messages import MessageRepository


class ModelRepository:
    """The model in `directory`. A large batch or a refit may use `worker_count` processes."""

    def __init__(self, directory: DataDirectory, worker_count: int = 1) -> None:
        self.directory, self.worker_count = directory, worker_count
        self._cached: tuple[object, Model] | None = None

    def get_model(self) -> Model:
        """Return the current model, reloading it if any process has replaced its file."""
        version = self.directory.get_model_version()
        if not self._cached or self._cached[0] != version:
            self._cached = version, self._load_model()
        _, model = self._cached
        return model

    def validate_model_file(self) -> None:
        """Raise StoreError if the model file is corrupt. Call it before changing the store."""
        if not self._cached or self._cached[0] != self.directory.get_model_version():
            model_files.read_model(self.directory)

    def refit_model(self) -> None:
        """Fit and save a model, unless the saved one has the store's revision."""
        with open_for_write(self.directory, self.worker_count) as store:
            self.refit_from_store(store)

    def refit_from_store(self, store: MessageRepository) -> None:
        """Like `refit_model`, for an open `store`."""
        with store.open_transaction(write=False):
            previous = model_files.read_model(self.directory)
            revision = store.settings.get_metadata().revision
        if previous and previous.metadata.revision == revision:
            return
        previous_base = model_files.read_base_model(self.directory)
        model, base = fit_from_store(store, previous, previous_base, self.worker_count)
        with store.open_transaction():
            saved = model_files.read_model(self.directory)
            revision = store.settings.get_metadata().revision
            if saved and model.metadata.revision <= saved.metadata.revision <= revision:
                return  # a process that started later finished first
            if base is None or base is not previous_base:
                model_files.write_base_model(self.directory, base)
            model_files.write_model(self.directory, model)

    def _load_model(self) -> Model:
        model = model_files.read_model(self.directory)
        if not self.directory.has_store():
            return load_starter_model()
        if model and model.metadata.tokenizer_version == tokenizer.VERSION:
            return model
        try:
            self.refit_model()
        except ReadOnlyStoreError:
            with open_for_read(self.directory) as store:
                return fit_from_store(store, None, None).model
        return model_files.read_model(self.directory) or load_starter_model()
