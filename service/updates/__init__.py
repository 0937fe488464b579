"""The nightly update: select crops, train, export, judge and store a release."""
