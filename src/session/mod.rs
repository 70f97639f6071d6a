//! One run: its gateway, its questions and its records.
