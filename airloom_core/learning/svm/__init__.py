"""The one-vs-one linear hinge SVM, solved exactly."""
