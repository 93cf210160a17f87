from capture.agents import READERS as READERS
