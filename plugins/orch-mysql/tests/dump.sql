/*M!999999\- enable the sandbox mode */
-- MariaDB dump
/*!40101 SET NAMES utf8mb4 */;
SET @@SESSION.SQL_LOG_BIN= 0;
CREATE DATABASE /*!32312 IF NOT EXISTS*/ `shop` /*!40100 DEFAULT CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_ai_ci */;
USE `shop`;
GRANT ALL ON shop.* TO 'app'@'%';
CREATE SEQUENCE tickets;
CREATE TABLE `shop`.`items` (
  id INT AUTO_INCREMENT PRIMARY KEY, # it's numbered; from 40
  name VARCHAR(40) NOT NULL,
  price DECIMAL(6, 2),
  doubled DECIMAL(7, 2) AS (price * 2) STORED,
  weight FLOAT,
  sold BIT(1),
  details JSON,
  photo BLOB
) AUTO_INCREMENT = 40;
CREATE TABLE orders (
  id INT PRIMARY KEY DEFAULT NEXTVAL(tickets),
  item_id INT,
  FOREIGN KEY (item_id) REFERENCES items (id) ON DELETE CASCADE
);
CREATE TABLE log (note TEXT) ENGINE = MyISAM;
INSERT INTO items (id, name, price, weight, sold, details, photo)
VALUES (1, 'it\'s; a cup 🍵', 2.50, 1.2345678, 1, '{"tags": ["new"]}', x'ff00'), (2, 'pot', 9, NULL, 0, NULL, '');
INSERT INTO log VALUES ('same'), ('same');
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 DEFINER=`app`@`%`*/ /*!50003 TRIGGER noted AFTER INSERT ON orders FOR EACH ROW BEGIN
  INSERT INTO shop.log VALUES ('ordered');
END */;;
DELIMITER $$
CREATE DEFINER=`app`@`localhost` FUNCTION wipe() RETURNS INT BEGIN DELETE FROM log; RETURN 1; END$$
CREATE FUNCTION taxed(price DECIMAL(6, 2)) RETURNS DECIMAL(6, 2) DETERMINISTIC RETURN price * 1.2$$
CREATE PROCEDURE buy(item INT) BEGIN INSERT INTO orders (item_id) VALUES (item); END$$
DELIMITER ;
/*!50001 CREATE ALGORITHM=UNDEFINED */ /*!50013 DEFINER=`app`@`%` SQL SECURITY DEFINER */
/*!50001 VIEW priced AS SELECT shop.items.id, taxed(price) AS gross FROM shop.items */;
CREATE VIEW cheap AS SELECT id FROM priced WHERE gross < 5;
CALL buy(2);
