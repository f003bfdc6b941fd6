from dataclasses import replace

from tutti_native.accel.vendors import HIP

ACME = replace(HIP, name="acme", maker="Acme", libraries=("libacmert.so",), pci_vendor=0xAC3E)
