"""How sound and how sharp the intervals of inexact values are."""
