"""The records of datasets, their input files, trees and results, and every change to a dataset."""
