def reduced(x, **kwargs):
    backend = kwargs["backend"]
    return backend.sum(x, axis=[1, 2, 3])


def overlap(gt, pr, **kwargs):
    backend = kwargs["backend"]
    return backend.mean(2 * reduced(gt * pr, **kwargs) / (reduced(gt + pr, **kwargs) + 1e-5))


class Base:
    _backend = None

    @classmethod
    def set_submodules(cls, backend):
        cls._backend = backend

    @property
    def submodules(self):
        return {"backend": self._backend}


class Dice(Base):
    def __call__(self, gt, pr):
        return 1 - overlap(gt, pr, **self.submodules)
