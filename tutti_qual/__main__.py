import sys

from tutti_qual.cli import main

sys.exit(main())
