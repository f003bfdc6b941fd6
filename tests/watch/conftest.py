from tests.inventory.conftest import fake
from tests.inventory.test_doctor import healthy, module_image

__all__ = ["fake", "healthy", "module_image"]
