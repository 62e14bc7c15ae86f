"""The guided tour: five steps on the live run."""
