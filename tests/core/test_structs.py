from dataclasses import field, replace

from ci_bot.core.structs import entity, struct


@struct
class Login:
    user: str
    password: str = field(default="", repr=False)
    note: str = field(default="", compare=False)


@struct
class Admin(Login):
    pass


def test_equal_values_have_one_class_and_equal_fields():
    login = Login("a", "b")
    assert {login, replace(login, note="c")} == {Login("a", "b")}
    assert login != replace(login, password="c")
    assert login != Admin("a", "b")


def test_a_field_can_stay_out_of_the_repr():
    assert repr(Login("a", "hunter2")) == "Login(user='a', note='')"


def test_a_unique_value_equals_only_itself():
    @entity
    class Node:
        children: list

    node = Node([])
    assert len({node, node, Node([])}) == 2
